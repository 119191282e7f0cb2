#include "http/tls.h"

#include "base/memory.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/socket.h>

/* AES-128 comes first as the cheapest. A client that lists ChaCha20 first, having no AES in hardware, gets that. */
#define TLS_1_2_CIPHERS "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20"
#define TLS_1_3_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define PROTOCOLS "\2h2\10http/1.1\10http/1.0"
/* The most that OpenSSL has read and not yet decrypted: a record with its framing. */
#define READ_AHEAD_BYTES (TLS_RECORD_BYTES + 2048)

struct tls {
    enum tls_version least;
    BIO_METHOD *transport;
    pthread_mutex_t lock;
    SSL_CTX *context;
};

struct tls_session {
    SSL *ssl;
    int descriptor;
    size_t allowance; /* how much more may be read from the socket in this call */
    bool has_input_ended;
    bool has_failed;
};

/* Once the client has sent its close_notify, OpenSSL reports that in place of any error of the socket. */
static int fail_transport(struct tls_session *session)
{
    session->has_failed = true;
    return -1;
}

static int transport_read(BIO *bio, char *out, int room)
{
    struct tls_session *session = BIO_get_data(bio);
    size_t wanted = MIN((size_t)room, session->allowance);
    BIO_clear_retry_flags(bio);
    if (wanted > 0) {
        ssize_t count = recv(session->descriptor, out, wanted, 0);
        if (count < 0 && errno != EAGAIN)
            return fail_transport(session);
        /* After a short read, another would only find the socket empty. */
        session->allowance = count == (ssize_t)wanted ? session->allowance - wanted : 0;
        if (count > 0)
            return (int)count;
        /* Many clients leave without notice, and HTTP's own framing shows whether a request was whole. */
        session->has_input_ended = count == 0;
    }
    BIO_set_retry_read(bio);
    return -1;
}

static int transport_write(BIO *bio, const char *bytes, int length)
{
    struct tls_session *session = BIO_get_data(bio);
    ssize_t count = send(session->descriptor, bytes, (size_t)length, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno != EAGAIN)
        return fail_transport(session);
    if (count < 0)
        BIO_set_retry_write(bio);
    return (int)count;
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

struct tls *tls_create(enum tls_version least)
{
    /* Threads may still be using the library when the process exits. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct tls *tls = memory_require(calloc(1, sizeof(*tls)));
    tls->least = least;
    tls->transport = memory_require(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "client"));
    BIO_meth_set_read(tls->transport, transport_read);
    BIO_meth_set_write(tls->transport, transport_write);
    BIO_meth_set_ctrl(tls->transport, transport_control);
    pthread_mutex_init(&tls->lock, NULL);
    return tls;
}

void tls_destroy(struct tls *tls)
{
    SSL_CTX_free(tls->context);
    BIO_meth_free(tls->transport);
    free(tls);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length, const unsigned char *offered,
                           unsigned offered_length, void *unused)
{
    (void)ssl;
    (void)unused;
    int result = SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)PROTOCOLS,
                                       sizeof(PROTOCOLS) - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *create_context(enum tls_version least)
{
    SSL_CTX *context = memory_require(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_min_proto_version(context, least == TLS_VERSION_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, TLS_1_2_CIPHERS);
    SSL_CTX_set_ciphersuites(context, TLS_1_3_CIPHERS);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    /* Sessions resume by ticket, which costs the server no memory and its threads no lock. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static const char *last_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason != NULL ? reason : "unknown error";
}

/* Without this, OpenSSL would ask at the terminal. */
static int refuse_passphrase(char *out, int room, int is_writing, void *was_asked)
{
    (void)out;
    (void)room;
    (void)is_writing;
    *(bool *)was_asked = true;
    return -1;
}

static char *use_chain(SSL_CTX *context, struct tls_file file)
{
    BIO *input = memory_require(BIO_new_mem_buf(file.text.data, (int)file.text.length));
    size_t count = 0;
    bool is_usable = true;
    for (X509 *next; is_usable && (next = PEM_read_bio_X509(input, NULL, refuse_passphrase, &(bool){0})); count++) {
        is_usable = count == 0 ? SSL_CTX_use_certificate(context, next) : SSL_CTX_add1_chain_cert(context, next);
        X509_free(next);
    }
    BIO_free(input);
    if (!is_usable || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return memory_format("TLS_CERT: a certificate in %s cannot be used: %s", file.path, last_reason());
    return count == 0 ? memory_format("TLS_CERT: no certificate found in %s", file.path) : NULL;
}

static char *use_key(SSL_CTX *context, struct tls_file file, const char *chain_path)
{
    BIO *input = memory_require(BIO_new_mem_buf(file.text.data, (int)file.text.length));
    bool is_encrypted = false;
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, refuse_passphrase, &is_encrypted);
    char *error = NULL;
    if (key == NULL && is_encrypted)
        error = memory_format("TLS_KEY: the key in %s has a passphrase: remove it with \"openssl pkey\"", file.path);
    else if (key == NULL)
        error = memory_format("TLS_KEY: no private key found in %s", file.path);
    else if (!X509_check_private_key(SSL_CTX_get0_certificate(context), key))
        error =
            memory_format("TLS_KEY: the key in %s is not that of the first certificate in %s", file.path, chain_path);
    else if (!SSL_CTX_use_PrivateKey(context, key))
        error = memory_format("TLS_KEY: the key in %s cannot be used: %s", file.path, last_reason());
    EVP_PKEY_free(key);
    BIO_free(input);
    return error;
}

char *tls_use(struct tls *tls, struct tls_file chain, struct tls_file key, struct tm *expiry)
{
    SSL_CTX *context = create_context(tls->least);
    char *error = use_chain(context, chain);
    if (error == NULL)
        error = use_key(context, key, chain.path);
    if (error == NULL) {
        ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), expiry);
        pthread_mutex_lock(&tls->lock);
        SSL_CTX *former = tls->context;
        tls->context = context;
        pthread_mutex_unlock(&tls->lock);
        context = former;
    }
    SSL_CTX_free(context);
    ERR_clear_error();
    return error;
}

struct tls_session *tls_session_create(struct tls *tls, int descriptor)
{
    pthread_mutex_lock(&tls->lock);
    SSL *ssl = SSL_new(tls->context);
    pthread_mutex_unlock(&tls->lock);
    BIO *transport = BIO_new(tls->transport);
    struct tls_session *session = malloc(sizeof(*session));
    if (ssl == NULL || transport == NULL || session == NULL) {
        SSL_free(ssl);
        BIO_free(transport);
        free(session);
        ERR_clear_error();
        return NULL;
    }
    *session = (struct tls_session){.ssl = ssl, .descriptor = descriptor};
    BIO_set_data(transport, session);
    BIO_set_init(transport, 1);
    SSL_set_bio(ssl, transport, transport);
    SSL_set_accept_state(ssl);
    return session;
}

void tls_session_destroy(struct tls_session *session, bool notifies)
{
    if (notifies && !session->has_failed && SSL_is_init_finished(session->ssl) && SSL_shutdown(session->ssl) < 0)
        ERR_clear_error();
    SSL_free(session->ssl);
    free(session);
}

/* Why a call got no further. Errors queue up for each thread, and one left there would be blamed on the next client. */
static int take_error(struct tls_session *session, int result)
{
    int error = SSL_get_error(session->ssl, result);
    if (error == SSL_ERROR_SSL)
        log_debug("TLS failed", LOG_TEXT("error", last_reason()));
    if (error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL) {
        session->has_failed = true;
        ERR_clear_error();
    }
    return error;
}

enum tls_progress tls_session_shake_hands(struct tls_session *session)
{
    session->allowance = READ_AHEAD_BYTES;
    int result = SSL_do_handshake(session->ssl);
    if (result == 1) {
        const unsigned char *protocol;
        unsigned length;
        SSL_get0_alpn_selected(session->ssl, &protocol, &length);
        bool is_http2 = span_equals((struct span){(const char *)protocol, length}, SPAN("h2"));
        return is_http2 ? TLS_READY_FOR_HTTP2 : TLS_READY_FOR_HTTP1;
    }
    int error = take_error(session, result);
    if (error == SSL_ERROR_WANT_WRITE)
        return TLS_WANTS_ROOM;
    return error == SSL_ERROR_WANT_READ && !session->has_input_ended ? TLS_WANTS_INPUT : TLS_FAILED;
}

ssize_t tls_session_read(struct tls_session *session, char *out, size_t room)
{
    /* Whatever is read now, and what was read before, then fits once it is decrypted. */
    session->allowance = room - READ_AHEAD_BYTES;
    size_t length = 0;
    int count;
    do {
        count = SSL_read(session->ssl, out + length, (int)(room - length));
        length += count > 0 ? (size_t)count : 0;
    } while (count > 0 && (session->allowance > 0 || SSL_has_pending(session->ssl)));

    if (count <= 0 && take_error(session, count) == SSL_ERROR_ZERO_RETURN) {
        session->has_input_ended = true;
        /* So that the socket announces the end, which this call cannot return along with bytes. */
        shutdown(session->descriptor, SHUT_RD);
    }
    if (session->has_failed)
        return -EPROTO;
    return length > 0 || session->has_input_ended ? (ssize_t)length : -EAGAIN;
}

/* The next record's bytes, from `offset` in the parts. Short parts are joined in `joined`, to share a record. */
static struct span next_record(const struct span *parts, size_t count, size_t offset, char joined[TLS_RECORD_BYTES])
{
    size_t length = 0;
    for (size_t i = 0; i < count && length < TLS_RECORD_BYTES; i++) {
        size_t skipped = MIN(offset, parts[i].length);
        struct span piece = {parts[i].data + skipped, MIN(parts[i].length - skipped, TLS_RECORD_BYTES - length)};
        offset -= skipped;
        if (length == 0 && (piece.length == TLS_RECORD_BYTES || i == count - 1))
            return piece;
        memcpy(joined + length, piece.data, piece.length);
        length += piece.length;
    }
    return (struct span){joined, length};
}

ssize_t tls_session_write(struct tls_session *session, const struct span *parts, size_t count)
{
    char joined[TLS_RECORD_BYTES];
    size_t written = 0;
    for (struct span record; (record = next_record(parts, count, written, joined)).length > 0;) {
        int result = SSL_write(session->ssl, record.data, (int)record.length);
        if (result > 0) {
            written += (size_t)result;
        } else {
            take_error(session, result);
            return !session->has_failed && SSL_want_write(session->ssl) ? (ssize_t)written : -EPIPE;
        }
    }
    return (ssize_t)written;
}
