"""What a site's own history says of a job: how likely it is to fail, how, why, and when it will end."""
