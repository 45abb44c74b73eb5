/* All that the keeper holds on behalf of its workers: the state dir, the socket and the volumes. */
#pragma once
#include "locfs/keeper/volume.h"

typedef struct {
    const Conf *conf;
    Settings *settings;
    int state_dir, tracker_dir, listener;
    unsigned n_volumes;
    Volume *volumes;
} Estate;

/* Claims the state dir. Every volume is DOWN, and there is no listener yet. */
Estate *estate_new(const Conf *conf, GError **error);
/* Unmounts nothing. */
void estate_free(Estate *estate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Estate, estate_free)

unsigned estate_count(const Estate *estate, VolumeState state);

/* The first mounting, of all volumes that answer in good time. Fails, leaving some for estate_unmount, if
 * none can be mounted, and before mounting any if one is in use by someone else. */
bool estate_mount(Estate *estate, GError **error);

/* Moves a CHECKED volume on to MOUNTING, or to DOWN if it is another name for a directory that we have. */
void estate_admit(Estate *estate, Volume *volume);

void estate_unmount(Estate *estate);
