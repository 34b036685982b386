"""The files that bags are made of, each read once from front to back, in bounded memory.

rosbags decodes the messages. Its own file readers do not serve here: they read nothing of a file
that was cut short, sort the runs of a reset simulation into each other, keep a ROS 1 bag's whole
index in memory, and inflate a chunk to any size.
"""
