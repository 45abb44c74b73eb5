/* The node and its containers in YARN's terms. Results are copies in the arena. Dispatcher thread only. */
#pragma once
#include "nmd/yarn/member.h"

/* Both give NULL for a container of `nmctl run`. The second is the form that a registration takes. */
Yarn__ContainerStatus *nm_status_of_container(const NmMember *member, const NmContainer *container,
                                              Arena *arena);
Yarn__NMContainerStatus *nm_status_for_recovery(const NmContainer *container, Arena *arena);

Yarn__ContainerLocalizationStatuses *nm_status_of_localization(const NmContainer *container, Arena *arena);

/* Health, utilization and the queue, but no containers. */
Yarn__NodeStatus *nm_status_of_node(NmMember *member, Arena *arena);

/* The ids of the ResourceManager's applications on this node, or only of those that are finishing. */
Yarn__ApplicationId **nm_status_list_applications(const NmMember *member, bool only_finishing, size_t *count,
                                                  Arena *arena);
