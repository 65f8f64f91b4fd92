"""Does a model foresee its own behaviour better than others foresee it?"""
