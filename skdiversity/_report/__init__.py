"""Set a small model beside its parent."""
