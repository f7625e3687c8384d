"""What each running job does, sampled from its series and summed up for the store."""
