"""Write a fitted model in other libraries' formats, one writer for each."""
