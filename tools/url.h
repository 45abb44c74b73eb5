/* What a user types for a source, as the URL that locfs wants. */
#pragma once

/* An absolute, percent-encoded URL. A plain path is taken literally, and becomes a file: URL. *name, if
 * wanted, gets the text after "#", or else the source's own name. NULL if the argument names no source. */
char *url_from_argument(const char *argument, char **name);
