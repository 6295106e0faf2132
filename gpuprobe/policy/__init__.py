"""The user's say: what is accepted, how it may be spelled and saved, and what stays private."""
