"""The user's choices: which findings are ignored or baselined, and what stays private."""
