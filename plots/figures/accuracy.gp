x_column = x_label = 'epoch'
y_column = 'accuracy_percent'
y_label = 'accuracy (%)'
x_whole = 1
y_from_zero = 0
has_bars = 0
load 'curves.gp'
