"""The methods of Srikantha and Gall: independent votes, grouped votes, and their fusion."""
