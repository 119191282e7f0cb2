<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/** A server to measure. A new one is a class here and a row in Catalog. */
interface Server
{
    /** Whether the application has an entry file for this server, and the server can run it as asked. */
    public function supports(Setup $setup): bool;

    /** Installs what the server needs, or throws a Failure that says what is missing. Comes before start(). */
    public function prepare(): void;

    /** Starts the server in the foreground, with Instance::startServer(). SIGTERM has to stop all of it. */
    public function start(Instance $instance): void;
}
