x_column = 'bytes'
x_label = 'size (bytes)'
y_column = 'seconds'
y_label = 'time (µs)'
y_scale = 1e6
x_log = y_log = 1
x_base = 2
x_text(v) = v < 2**10 ? sprintf('%g', v) : v < 2**20 ? sprintf('%gK', v / 2**10) : \
    sprintf('%gM', v / 2**20)
has_bars = 0
guides = 'for [i = 1:curves] (fixed_s[i] + per_byte_s[i] * x) * y_scale with lines '
guides = guides . 'linestyle series_count linecolor rgb colour[i], '
load 'curves.gp'
