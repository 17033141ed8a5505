/* replay FOLDER: runs the scripts that script.c wrote there, and prints the step's seconds.
 * It is plain MPI and knows nothing of hpf. A script has a line for each command:
 *
 *     letter  slot  tag  to  out_bytes  from  in_bytes  delay_ns
 *
 * `d` only delays. `m` posts a message, and `w` waits for it. `h` adds a hop to a collective, with
 * the delay of adding what arrives. `c` starts a collective, and `f` waits for it. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PLACES = 8, MOST_SLOTS = 1 << 15, MOST_BYTES = 1 << 26, SECOND_NS = 1000000000 };

struct command {
    char letter;
    long slot, tag, to, out_bytes, from, in_bytes, delay_ns;
};

struct replay {
    const struct command *commands;
    char *buffer;
    MPI_Request *messages;                /* by slot */
    MPI_Request requests[2 * PLACES + 1]; /* two for each place, and the awaited message */
    const struct command *hops[PLACES];   /* the one under way in each place, or NULL */
    const struct command **line;          /* the first hops of started collectives */
    int started, begun;
    bool *unfinished; /* by collective */
};

static struct command *read_script(const char *folder, int rank)
{
    char text[4096];
    snprintf(text, sizeof text, "%s/%d", folder, rank);
    FILE *file = fopen(text, "re");
    if (!file)
        return NULL;
    size_t count = 0;
    while (fgets(text, sizeof text, file))
        count++;
    struct command *commands =
        fseek(file, 0, SEEK_SET) ? NULL : calloc(count + 1, sizeof *commands);
    for (size_t i = 0; commands && i < count && fgets(text, sizeof text, file); i++) {
        struct command *own = &commands[i];
        long *fields[] = {&own->slot, &own->tag,      &own->to,      &own->out_bytes,
                          &own->from, &own->in_bytes, &own->delay_ns};
        own->letter = text[0];
        char *rest = text + 1;
        for (size_t f = 0; f < sizeof fields / sizeof *fields; f++)
            *fields[f] = strtol(rest, &rest, 10);
    }
    fclose(file);
    return commands;
}

static void delay(long ns)
{
    struct timespec time = {.tv_sec = ns / SECOND_NS, .tv_nsec = ns % SECOND_NS};
    if (ns > 0)
        nanosleep(&time, NULL);
}

static void post(const struct replay *replay, const struct command *command, MPI_Request *in,
                 MPI_Request *out)
{
    if (command->in_bytes)
        MPI_Irecv(replay->buffer, (int)command->in_bytes, MPI_BYTE, (int)command->from,
                  (int)command->tag, MPI_COMM_WORLD, in);
    if (command->out_bytes)
        MPI_Isend(replay->buffer, (int)command->out_bytes, MPI_BYTE, (int)command->to,
                  (int)command->tag, MPI_COMM_WORLD, out);
}

/* Until the place waits for a message, or nothing is left for it. */
static void advance(struct replay *replay, size_t place)
{
    MPI_Request *in = &replay->requests[2 * place];
    MPI_Request *out = in + 1;
    const struct command **hop = &replay->hops[place];
    while (*in == MPI_REQUEST_NULL && *out == MPI_REQUEST_NULL) {
        if (*hop)
            delay((*hop)++->delay_ns);
        if (*hop && (*hop)->letter == 'c') {
            replay->unfinished[(*hop)->slot] = false;
            *hop = NULL;
        }
        if (!*hop && replay->begun == replay->started)
            return;
        if (!*hop)
            *hop = replay->line[replay->begun++];
        post(replay, *hop, in, out);
    }
}

static void wait_for_any(struct replay *replay)
{
    int index = 0;
    MPI_Waitany(2 * PLACES + 1, replay->requests, &index, MPI_STATUS_IGNORE);
    if (index < 2 * PLACES)
        advance(replay, (size_t)index / 2);
}

static void start(struct replay *replay, const struct command *command)
{
    replay->unfinished[command->slot] = true;
    while (command > replay->commands && command[-1].letter == 'h')
        command--;
    replay->line[replay->started++] = command;
    for (size_t place = 0; place < PLACES; place++)
        advance(replay, place);
}

static void run(struct replay *replay, const struct command *command)
{
    MPI_Request *message = &replay->messages[command->slot];
    MPI_Request *awaited = &replay->requests[2 * (size_t)PLACES];
    if (command->letter == 'd')
        delay(command->delay_ns);
    if (command->letter == 'm')
        post(replay, command, message, message);
    if (command->letter == 'c')
        start(replay, command);
    if (command->letter == 'w')
        *awaited = *message;
    while (*awaited != MPI_REQUEST_NULL ||
           (command->letter == 'f' && replay->unfinished[command->slot]))
        wait_for_any(replay);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct command *commands = argc == 2 ? read_script(argv[1], rank) : NULL;
    if (!commands)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    struct replay replay = {.commands = commands,
                            .buffer = malloc(MOST_BYTES),
                            .messages = calloc(MOST_SLOTS, sizeof(MPI_Request)),
                            .line = calloc(MOST_SLOTS, sizeof(struct command *)),
                            .unfinished = calloc(MOST_SLOTS, sizeof(bool))};
    for (int i = 0; i <= 2 * PLACES; i++)
        replay.requests[i] = MPI_REQUEST_NULL;

    /* Ranks leave a barrier at different times, so they agree on a moment. */
    double start_s = MPI_Wtime() + 1;
    MPI_Bcast(&start_s, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    delay((long)((start_s - MPI_Wtime()) * SECOND_NS));
    for (const struct command *command = commands; command->letter; command++)
        run(&replay, command);
    double step_s = MPI_Wtime() - start_s;
    MPI_Allreduce(MPI_IN_PLACE, &step_s, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.9f\n", step_s);
    free(replay.unfinished);
    free(replay.line);
    free(replay.messages);
    free(replay.buffer);
    free(commands);
    return MPI_Finalize();
}
