"""`profaudit check-merge`: is this profile the merge of those parts?"""
