"""How the host instructs a child pytest, and hears what happened."""
