/* Stops a leak in Debian's build of Cyrus's DIGEST-MD5 plug-in.
 *
 * For each session with privacy it loads OpenSSL 3's legacy provider anew, fetches RC4 from it and never
 * releases the cipher, which pins over 100 KB. Our EVP_CIPHER_fetch takes the place of libcrypto's, and gives
 * the plug-in one cipher that all sessions share. Every other call goes to libcrypto unchanged. */
#pragma once

/* Brackets this thread's calls into the plug-in. */
void rc4_set_shared(bool shared);
