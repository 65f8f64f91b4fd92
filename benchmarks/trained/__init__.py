"""Can a model be trained to report, and what does that buy?"""
