"""Reads protobuf messages, as text or as bytes, without their .proto files. GE and Caffe both write them."""
