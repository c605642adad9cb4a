"""One ONNX file, from the user's raw columns to the prediction. It needs the extra `onnx`."""
