"""What a project and its tests need. This step reads files, and runs nothing."""
