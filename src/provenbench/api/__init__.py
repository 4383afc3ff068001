"""The functions that `import provenbench` offers. Each imports what it needs when it is called."""
