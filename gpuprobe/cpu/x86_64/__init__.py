"""x86-64: its features and levels, and its instructions as iced-x86 decodes them."""
