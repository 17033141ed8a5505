x_column = x_label = 'epoch'
y_column = y_label = 'loss'
x_whole = 1
has_bars = 0
load 'curves.gp'
