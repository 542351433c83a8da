"""The one door: anything that a user holds, as columns that keep mask, unit, zone and labels."""
