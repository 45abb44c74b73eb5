#include "nmd/dispatcher.h"

typedef struct {
    NmEventFunc func;
    void *object;
    int event;
    GDestroyNotify release;
} Event;

struct NmDispatcher {
    GQueue events;
    guint source;
};

static void event_free(void *data)
{
    g_autofree Event *event = data;

    if (event->release != NULL)
        event->release(event->object);
}

NmDispatcher *nm_dispatcher_new(void)
{
    return g_new0(NmDispatcher, 1);
}

void nm_dispatcher_free(NmDispatcher *dispatcher)
{
    g_clear_handle_id(&dispatcher->source, g_source_remove);
    g_queue_clear_full(&dispatcher->events, event_free);
    g_free(dispatcher);
}

static gboolean deliver(void *data)
{
    NmDispatcher *dispatcher = data;

    for (Event *event; (event = g_queue_pop_head(&dispatcher->events)) != NULL; event_free(event))
        event->func(event->object, event->event);
    dispatcher->source = 0;
    return G_SOURCE_REMOVE;
}

void nm_dispatcher_post(NmDispatcher *dispatcher, NmEventFunc func, void *object, int event,
                        GDestroyNotify release)
{
    Event *entry = g_new(Event, 1);

    *entry = (Event){func, object, event, release};
    g_queue_push_tail(&dispatcher->events, entry);
    if (dispatcher->source == 0)
        dispatcher->source = g_idle_add_full(G_PRIORITY_DEFAULT, deliver, dispatcher, NULL);
}
