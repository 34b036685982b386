"""The files that bags are made of, each read once from front to back, in bounded memory.

rosbags parses the definitions and decodes the messages. Each module says why its file reader does
not serve. A whole file is read by the same code as a cut one, so that there is one way to test.
"""
