"""How well jobs used what they asked for: `explain`, `trajectory` and `report`."""
