"""Opens TensorFlow's SavedModels, frozen graphs and .tflite files, by way of tf2onnx in a worker."""
