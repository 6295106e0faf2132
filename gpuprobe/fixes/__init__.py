"""What mends a finding, as typed actions."""
