/* PDO. It is asked through its drivers' interface, since its methods would clear the error that the script can see. */
#include "engine/compat/libphp.h"
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"
#include "engine/connections/sql_locks.h"

#include <ext/pdo/php_pdo_driver.h>

#include <dlfcn.h>

static bool mysql_driver_uses_mysqlnd;
static int (*libpq_transaction_status)(const void *link);
static int (*sqlite_is_autocommitting)(void *link);

static void startup(void)
{
    const zend_module_entry *mysql = libphp_module("pdo_mysql");
    for (const zend_module_dep *need = mysql != NULL ? mysql->deps : NULL; need != NULL && need->name != NULL; need++)
        mysql_driver_uses_mysqlnd |= strcmp(need->name, "mysqlnd") == 0 && mysql_can_be_asked();
    libpq_transaction_status = (int (*)(const void *))dlsym(RTLD_DEFAULT, "PQtransactionStatus");
    sqlite_is_autocommitting = (int (*)(void *))dlsym(RTLD_DEFAULT, "sqlite3_get_autocommit");
}

/* NULL unless it has connected. */
static pdo_dbh_t *database_of(const struct connection *connection)
{
    zend_object *root = handles_root(connection);
    pdo_dbh_t *database = root != NULL ? php_pdo_dbh_fetch_inner(root) : NULL;
    return database != NULL && database->driver != NULL && database->driver_data != NULL ? database : NULL;
}

/* The data of each of PHP's own drivers begins with its library's connection. */
static void *link_of(const pdo_dbh_t *database, const char *driver)
{
    return strcmp(database->driver->driver_name, driver) == 0 ? *(void **)database->driver_data : NULL;
}

static enum connection_status status(struct connection *connection)
{
    pdo_dbh_t *database = database_of(connection);
    if (database == NULL)
        return CONNECTION_CLOSED;
    if (mysql_driver_uses_mysqlnd && link_of(database, "mysql") != NULL)
        return mysql_status(link_of(database, "mysql"));
    if (libpq_transaction_status != NULL && link_of(database, "pgsql") != NULL)
        return pgsql_status_from(libpq_transaction_status(link_of(database, "pgsql")));
    /* The driver misses a transaction that was begun in SQL. */
    if (sqlite_is_autocommitting != NULL && link_of(database, "sqlite") != NULL &&
        !sqlite_is_autocommitting(link_of(database, "sqlite")))
        return CONNECTION_IN_TRANSACTION;
    bool is_open =
        database->methods->in_transaction != NULL ? database->methods->in_transaction(database) : database->in_txn;
    return is_open ? CONNECTION_IN_TRANSACTION : CONNECTION_IDLE;
}

static void tidy(struct connection *connection)
{
    const pdo_dbh_t *database = database_of(connection);
    if (database == NULL || connection->is_spoiled)
        return;
    if (mysql_driver_uses_mysqlnd && link_of(database, "mysql") != NULL)
        mysql_tidy(link_of(database, "mysql"));
    else if (status(connection) == CONNECTION_ENGAGED)
        connection->is_spoiled = true;
}

static void roll_back(struct connection *connection)
{
    pdo_dbh_t *database = database_of(connection);
    if (database->methods->rollback != NULL && database->methods->rollback(database))
        database->in_txn = false;
}

static void unlock(struct connection *connection)
{
    pdo_dbh_t *database = database_of(connection);
    if (mysql_driver_uses_mysqlnd && link_of(database, "mysql") != NULL) {
        mysql_unlock(link_of(database, "mysql"));
    } else if (link_of(database, "pgsql") != NULL) {
        zend_string *statement = zend_string_init(ZEND_STRL(SQL_LOCKS_UNLOCK_POSTGRES), false);
        database->methods->doer(database, statement);
        zend_string_release(statement);
    }
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    sql_locks_observe(connection, call, result);
    if (call_wrapped(call)->role == ROLE_SEND &&
        zend_string_equals_literal(call->func->common.function_name, "execute"))
        sql_locks_note(connection, Z_PDO_STMT_P(&call->This)->query_string);
}

static zend_string *persistent_name(zend_execute_data *call)
{
    const zval *options = clients_argument(call, 4);
    zval *wish =
        Z_TYPE_P(options) == IS_ARRAY ? zend_hash_index_find_deref(Z_ARR_P(options), PDO_ATTR_PERSISTENT) : NULL;
    if (wish == NULL)
        return NULL;
    bool is_key = Z_TYPE_P(wish) == IS_STRING && Z_STRLEN_P(wish) > 0 &&
                  !is_numeric_string(Z_STRVAL_P(wish), Z_STRLEN_P(wish), NULL, NULL, false);
    if (!is_key && Z_TYPE_P(wish) != IS_OBJECT && zval_get_long(wish) == 0)
        return NULL;
    zend_string *name = clients_join_arguments(call, (const uint32_t[]){1, 2, 3, 0});
    if (!is_key)
        return name;
    zend_string *keyed =
        zend_string_concat3(ZSTR_VAL(name), ZSTR_LEN(name), ":", 1, Z_STRVAL_P(wish), Z_STRLEN_P(wish));
    zend_string_release(name);
    return keyed;
}

const struct client client_pdo = {
    .name = "PDO",
    .module = "pdo",
    .roots = {"pdo"},
    .parts = {"pdostatement"},
    .rules =
        (const struct role_rule[]){
            {"pdo::__construct", ROLE_CONNECT},
            {"pdo::connect", ROLE_CONNECT},
            {"pdo::exec", ROLE_SQL},
            {"pdo::query", ROLE_SQL},
            {"pdostatement::execute", ROLE_SEND},
            {"pdostatement::bind*", ROLE_SEND},
            {"pdostatement::fetchall", ROLE_READ_ALL},
            {"pdostatement::fetch*", ROLE_READ},
            {"pdostatement::closecursor", ROLE_END},
            {0},
        },
    .startup = startup,
    .status = status,
    .tidy = tidy,
    .roll_back = roll_back,
    .unlock = unlock,
    .observe = observe,
    .persistent_name = persistent_name,
};
