/* What happens to fetched bytes after the launch, on idle processors: they are summed, shared and synced. */
#pragma once
#include "locfs/content/content.h"

/* Starts whatever is due, unless the content is being settled. Returns whether anything is left to do. */
bool settle_if_due(Content *content);
