"""Does a model read, and run, the same here and on s390x?"""
