/* Connections that wait to be used again. Thread-safe. While any waits, a thread closes those that expire. */
#pragma once
#include <glib.h>

typedef struct IdleSet IdleSet;

IdleSet *idle_set_new(int lifetime_ms, GDestroyNotify close);
void idle_set_free(IdleSet *set);

/* Takes `connection`. When the set is full, the oldest is closed. */
void idle_set_put(IdleSet *set, const char *key, void *connection);
/* The newest connection with that key, or NULL. */
void *idle_set_take(IdleSet *set, const char *key);
