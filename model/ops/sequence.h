#pragma once

/* Settings of embeddings, attention and recurrent ops, beyond the common ones. */
struct sequence_settings {
    int heads;
};
