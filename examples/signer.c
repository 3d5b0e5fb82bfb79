/* A signing server with a Heartbleed of its own, which memory views keep away from the key.
 *
 *   openssl genpkey -algorithm ed25519 -out key.pem
 *   signer key.pem [--no-views]    prints its port on 127.0.0.1, and answers each line with a line:
 *
 *   sign TEXT                      the signature of TEXT, in hex
 *   echo OFFSET LENGTH TEXT        that part of TEXT, in hex. THE RANGE IS NOT CHECKED, ON PURPOSE
 *
 * An echo that runs past its line shows the pointers in `struct request`, and so which offset reaches the
 * key. Views do not stop that, since the request is the parser's own memory. They stop the next step: with
 * --no-views the key is in the reply, and with views the read is reported and the connection is dropped.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <smv_lib.h>
#include <unistd.h>

enum { PARSERS = 4, LINE = 256, REPLY = 1024 };

struct request {
  char line[LINE];
  const char* text; /* In `line`. */
  EVP_PKEY* key;    /* To a parser, only a name for what it asks to sign with. */
};

/* Static data is open to all views, so jobs pass through it. A parser's stack is closed to the signer. */
static struct {
  pthread_mutex_t turn;
  sem_t posted, done;
  EVP_PKEY* key;
  char text[LINE];
  unsigned char signature[REPLY];
  size_t size;
} job = {.turn = PTHREAD_MUTEX_INITIALIZER};

static EVP_PKEY* server_key;
static int key_domain, listener;
static _Thread_local sigjmp_buf* on_fault;

static int must(int result, const char* what) {
  if (result < 0) err(1, "%s", what);
  return result;
}

/* All that OpenSSL allocates lands in the key's domain, with the global tables that it makes on first use.
 * So no other thread may call it, not even through its handler for exit(). */
static void* run_signer(void* path) {
  if (key_domain != 0) must(memdom_use(key_domain), "memdom_use");
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
  /* Not fopen(): the C library's own buffers are open to all views. */
  BIO* file = BIO_new_fd(must(open(path, O_RDONLY), path), BIO_CLOSE);
  server_key = PEM_read_bio_PrivateKey(file, NULL, NULL, "");
  BIO_free(file);
  if (!server_key) errx(1, "%s holds no private key, or an encrypted one", (char*)path);
  for (;;) {
    sem_post(&job.done);
    while (sem_wait(&job.posted) != 0) continue;
    EVP_MD_CTX* context = EVP_MD_CTX_new();
    job.size = sizeof job.signature;
    if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, job.key) != 1 ||
        EVP_DigestSign(context, job.signature, &job.size, (unsigned char*)job.text, strlen(job.text)) != 1)
      job.size = 0;
    EVP_MD_CTX_free(context);
  }
}

static size_t sign(const struct request* request, unsigned char* reply) {
  pthread_mutex_lock(&job.turn);
  job.key = request->key;
  snprintf(job.text, sizeof job.text, "%s", request->text);
  sem_post(&job.posted);
  while (sem_wait(&job.done) != 0) continue;
  const size_t size = job.size;
  memcpy(reply, job.signature, size);
  pthread_mutex_unlock(&job.turn);
  return size;
}

/* Returns the size of the reply, or 0 for none. */
static size_t parse(struct request* request, unsigned char* reply) {
  char* rest = request->line + 5;
  if (strncmp(request->line, "sign ", 5) == 0) {
    request->text = rest;
    return sign(request, reply);
  }
  if (strncmp(request->line, "echo ", 5) != 0) return 0;
  const long offset = strtol(rest, &rest, 10);
  const size_t length = strtoul(rest, &rest, 10);
  if (*rest != ' ' || length > REPLY) return 0;
  request->text = rest + 1;
  /* THE DELIBERATE BUG: nothing checks that the client's offset and length lie within its text. */
  memcpy(reply, request->text + offset, length);
  return length;
}

static bool read_line(int client, char* line) {
  for (char* next = line; next < line + LINE && read(client, next, 1) == 1; next++) {
    if (*next != '\n') continue;
    *next = '\0';
    return true;
  }
  return false;
}

static void serve(int client) {
  struct request request = {.key = server_key};
  while (read_line(client, request.line)) {
    unsigned char reply[REPLY];
    char hex[2 * REPLY + 1];
    const size_t size = parse(&request, reply);
    for (size_t i = 0; i < size; i++) snprintf(hex + 2 * i, 3, "%02x", reply[i]);
    hex[2 * size] = '\n';
    send(client, hex, 2 * size + 1, MSG_NOSIGNAL);
  }
}

/* The library has reported a denied access by now. The bad read holds no lock, so only its client is lost. */
static void drop_client(int number) {
  if (on_fault) siglongjmp(*on_fault, 1);
  signal(number, SIG_DFL);
}

static void* run_parser(void* unused) {
  sigjmp_buf escape;
  for (;;) {
    const int client = must(accept(listener, NULL, NULL), "accept");
    on_fault = &escape;
    if (sigsetjmp(escape, 1) == 0) serve(client);
    on_fault = NULL;
    close(client);
  }
  return unused;
}

int main(int argc, char** argv) {
  const bool views = argc == 2;
  if (!views && (argc != 3 || strcmp(argv[2], "--no-views") != 0))
    errx(2, "usage: signer KEY.pem [--no-views]");
  int signer_view = 0, parser_view = 0; /* View 0 may use all memory, as any pthread may. */
  if (views) {
    must(smv_main_init(1), "smv_main_init");
    key_domain = must(memdom_create(), "memdom_create");
    signer_view = must(smv_create(), "smv_create");
    must(memdom_priv_grant(key_domain, signer_view, MEMDOM_READ | MEMDOM_WRITE | MEMDOM_ALLOCATE), "grant");
    parser_view = NEW_SMV;
  }

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
  must(bind(listener, (struct sockaddr*)&address, size), "bind");
  must(listen(listener, SOMAXCONN), "listen");
  must(getsockname(listener, (struct sockaddr*)&address, &size), "getsockname");
  signal(SIGSEGV, drop_client);

  pthread_t thread;
  sem_init(&job.posted, 0, 0);
  sem_init(&job.done, 0, 0);
  must(smvthread_create(signer_view, &thread, run_signer, argv[1]), "smvthread_create");
  while (sem_wait(&job.done) != 0) continue;
  for (int i = 0; i < PARSERS; i++)
    must(smvthread_create(parser_view, &thread, run_parser, NULL), "smvthread_create");
  /* The main thread gives the key up too, which leaves it to the signer alone. */
  if (views) must(smv_enter(must(smv_create(), "smv_create")), "smv_enter");
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  for (;;) pause();
}
