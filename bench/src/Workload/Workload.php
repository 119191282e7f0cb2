<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Options;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Table;

/** Something to measure. Another application under steady load is only a row in Catalog. */
interface Workload
{
    /** One line, for --help and above the table. */
    public function describe(): string;

    public function suits(Server $server): bool;

    /**
     * Throws a Failure on any wrong answer.
     *
     * @param non-empty-array<string, Server> $servers
     */
    public function run(array $servers, Options $options): Table;
}
