"""Runs a live model on tensors that record what is done to them.

tensor.py     those tensors, and the graph of nodes behind them
elements.py, reductions.py, shapes.py, indexing.py, positions.py, products.py, windows.py,
networks.py, draws.py
              the functions of Keras and TensorFlow, in terms of hpf's ops
calls.py      turns their calls, and Python's operators, into those
hooks.py      catches their calls
layers.py     catches the calls of layers, and leaves preprocessing to Keras
built_in.py   keeps a call of a built-in layer as one node, which keras/ in C lowers
losses.py     the compiled losses, add_loss and regularizers
tracing.py    a whole model, in inference and in training
steps.py      the nodes as the JSON that `hpf-tune --lower` reads
lowering.py   its answer as the parts of a .hpf file
ports.py      the user's data as an array for each input and output
described.py  all of that for one model
check.py      compares it with Keras on a few samples
"""
