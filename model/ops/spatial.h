#pragma once

/* Settings of the ops that move a window or resample, beyond the common ones. */
struct spatial_settings {
    int groups;
};
