"""What test_docs.py needs to run the examples in the manual as they are written."""
