<?php

declare(strict_types=1);

namespace Yoke\Bench\App;

use PDO;

/** A query that takes the database 10 ms. */
final class Query
{
    public const CONTENT_TYPE = 'text/plain; charset=utf-8';

    public static function connect(bool $persistent = false): PDO
    {
        return new PDO('mysql:unix_socket=' . getenv('BENCH_DATABASE'), options: [PDO::ATTR_PERSISTENT => $persistent]);
    }

    public static function run(PDO $database): string
    {
        $statement = $database->query("SELECT 'done', SLEEP(0.01)");

        return $statement === false ? 'failed' : (string) $statement->fetchColumn();
    }
}
