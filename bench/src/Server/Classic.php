<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

/** A server that can run public/index.php anew for each request, when Setup::$classic asks for that. */
interface Classic extends Server
{
}
