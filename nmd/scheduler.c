/* Decides when a localized container may run. Without a queue for opportunistic containers the
 * ResourceManager never over-commits the node, and guaranteed ones start at once. */
#include "nmd/core.h"

typedef struct {
    int64_t memory_mb, vcores;
} Room;

static NmScheduler *get_scheduler(const NmContainer *container)
{
    return &nm_container_get_node(container)->scheduler;
}

static bool is_opportunistic(const NmContainer *container)
{
    return container->start->allocation->opportunistic;
}

static void move(NmContainer *container, GQueue *queue)
{
    struct NmContainerPrivate *priv = container->priv;

    if (priv->scheduler_queue != NULL)
        g_queue_unlink(priv->scheduler_queue, &priv->in_scheduler);
    priv->scheduler_queue = queue;
    if (queue != NULL)
        g_queue_push_tail_link(queue, &priv->in_scheduler);
}

static void change_room(Room *room, const NmContainer *container, int sign)
{
    room->memory_mb += sign * container->start->allocation->memory_mb;
    room->vcores += (int64_t)sign * container->start->allocation->vcores;
}

static bool is_short(const Room *room)
{
    return room->memory_mb < 0 || room->vcores < 0;
}

static void subtract_all(Room *room, const GQueue *containers)
{
    for (const GList *link = containers->head; link != NULL; link = link->next)
        change_room(room, link->data, -1);
}

static Room find_room(const NmScheduler *scheduler)
{
    Room room = {scheduler->memory_mb, scheduler->vcores};

    subtract_all(&room, &scheduler->allocated);
    return room;
}

static void start(NmContainer *container)
{
    move(container, &get_scheduler(container)->allocated);
    nm_container_handle(container, NM_EVENT_LAUNCH, NULL);
}

/* In order, for as long as they fit. Returns whether the queue is empty. */
static bool start_queued(NmScheduler *scheduler, GQueue *queue, bool is_forced)
{
    Room room = queue->length > 0 ? find_room(scheduler) : (Room){};

    for (NmContainer *next; (next = g_queue_peek_head(queue)) != NULL; start(next)) {
        change_room(&room, next, -1);
        if (is_short(&room) && !is_forced)
            return false;
    }
    return true;
}

static void make_room_for_guaranteed(NmScheduler *scheduler)
{
    Room room = find_room(scheduler);

    subtract_all(&room, &scheduler->guaranteed);
    for (const GList *link = scheduler->allocated.head; link != NULL; link = link->next) {
        if (((const NmContainer *)link->data)->state == NM_STATE_KILLING)
            change_room(&room, link->data, +1);
    }
    for (GList *link = scheduler->allocated.tail, *older; link != NULL && is_short(&room); link = older) {
        NmContainer *container = link->data;

        older = link->prev;
        if (!is_opportunistic(container) || container->state == NM_STATE_KILLING)
            continue;
        change_room(&room, container, +1);
        nm_container_stop(container, NM_EXIT_KILLED_BY_SCHEDULER,
                          "Container Killed to make room for Guaranteed Container.");
    }
}

static void start_what_fits(NmNode *node)
{
    NmScheduler *scheduler = &node->scheduler;
    bool has_queue = node->settings.max_queued > 0 || node->settings.queues_by_resources;

    if (start_queued(scheduler, &scheduler->guaranteed, !has_queue))
        start_queued(scheduler, &scheduler->opportunistic, false);
    else
        make_room_for_guaranteed(scheduler);
}

static void refuse(NmContainer *container, const char *why)
{
    nm_container_stop(container, NM_EXIT_KILLED_BY_SCHEDULER, why);
}

static bool may_queue(const NmNode *node, const NmContainer *container)
{
    const NmScheduler *scheduler = &node->scheduler;

    if (!node->settings.queues_by_resources)
        return scheduler->opportunistic.length < node->settings.max_queued;
    Room room = find_room(scheduler);

    subtract_all(&room, &scheduler->guaranteed);
    subtract_all(&room, &scheduler->opportunistic);
    change_room(&room, container, -1);
    return !is_short(&room);
}

/* One that has run before keeps its capacity, and one of nmctl's is not the ResourceManager's to queue. */
static void place(NmNode *node, NmContainer *container)
{
    NmScheduler *scheduler = &node->scheduler;

    if (container->priv->launches > 0 || container->application->standalone) {
        start(container);
        return;
    }
    if (!is_opportunistic(container))
        move(container, &scheduler->guaranteed);
    else if (may_queue(node, container))
        move(container, &scheduler->opportunistic);
    else
        refuse(container, "Opportunistic container queue is full.");
    start_what_fits(node);
}

static void run_pass(void *object, int)
{
    NmNode *node = object;
    NmScheduler *scheduler = &node->scheduler;

    scheduler->pass_is_posted = false;
    if (!node->is_ready)
        return;
    for (GList *link = scheduler->arrivals.head, *next; link != NULL; link = next) {
        NmContainer *container = link->data;

        next = link->next;
        if (!container->application->priv->is_opening)
            place(node, container);
    }
    start_what_fits(node);
    while (scheduler->opportunistic.length > scheduler->queue_limit)
        refuse(g_queue_peek_tail(&scheduler->opportunistic),
               "Container De-queued to meet NM queuing limits.");
}

void nm_scheduler_poke(NmNode *node)
{
    if (!node->scheduler.pass_is_posted)
        nm_dispatcher_post(node->dispatcher, run_pass, node, 0, NULL);
    node->scheduler.pass_is_posted = true;
}

void nm_scheduler_add(NmContainer *container)
{
    move(container, &get_scheduler(container)->arrivals);
    nm_scheduler_poke(nm_container_get_node(container));
}

void nm_scheduler_restore(NmContainer *container)
{
    move(container, &get_scheduler(container)->allocated);
}

void nm_scheduler_remove(NmContainer *container)
{
    move(container, NULL);
    nm_scheduler_poke(nm_container_get_node(container));
}

void nm_scheduler_on_update(NmContainer *container)
{
    NmScheduler *scheduler = get_scheduler(container);
    GQueue *from = is_opportunistic(container) ? &scheduler->guaranteed : &scheduler->opportunistic;

    if (container->priv->scheduler_queue == from)
        move(container, is_opportunistic(container) ? &scheduler->opportunistic : &scheduler->guaranteed);
    nm_scheduler_poke(nm_container_get_node(container));
}

void nm_node_set_capacity(NmNode *node, int64_t memory_mb, int vcores)
{
    node->scheduler.memory_mb = memory_mb;
    node->scheduler.vcores = vcores;
    nm_scheduler_poke(node);
}

void nm_node_set_queue_limit(NmNode *node, int limit)
{
    node->scheduler.queue_limit = limit < 0 ? G_MAXUINT : (unsigned)limit;
    nm_scheduler_poke(node);
}

NmLoad nm_node_get_load(const NmNode *node)
{
    const NmScheduler *scheduler = &node->scheduler;
    NmLoad load = {.memory_mb = scheduler->memory_mb,
                   .vcores = scheduler->vcores,
                   .allocated = scheduler->allocated.length,
                   .queued_guaranteed = scheduler->guaranteed.length,
                   .queued_opportunistic = scheduler->opportunistic.length,
                   .max_queued = MIN((unsigned)node->settings.max_queued, scheduler->queue_limit),
                   .machine = node->machine_usage};

    for (const GList *link = scheduler->allocated.head; link != NULL; link = link->next) {
        const NmContainer *container = link->data;
        const Nmd__Allocation *allocation = container->start->allocation;

        load.allocated_memory_mb += allocation->memory_mb;
        load.allocated_vcores += allocation->vcores;
        load.containers.physical_bytes += container->usage.physical_bytes;
        load.containers.virtual_bytes += container->usage.virtual_bytes;
        load.containers.cores += container->usage.cores;
        if (allocation->opportunistic) {
            load.opportunistic++;
            load.opportunistic_memory_mb += allocation->memory_mb;
            load.opportunistic_vcores += allocation->vcores;
        }
    }
    return load;
}
