"""The tables of Srikantha and Gall's poster on grouped votes, on the sets that we have."""
