/* The queue of events that the default main context delivers, in order. */
#pragma once
#include <glib.h>

typedef struct NmDispatcher NmDispatcher;
typedef void (*NmEventFunc)(void *object, int event);

NmDispatcher *nm_dispatcher_new(void);
/* Releases the objects of undelivered events. */
void nm_dispatcher_free(NmDispatcher *dispatcher);

/* `release`, if given, gets the object after the call. Events posted meanwhile follow in the same turn. */
void nm_dispatcher_post(NmDispatcher *dispatcher, NmEventFunc func, void *object, int event,
                        GDestroyNotify release);
