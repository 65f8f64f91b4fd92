"""Does a report on a planted state generalise, and what breaks it?"""
