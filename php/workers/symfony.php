<?php

declare(strict_types=1);

// Serves the Symfony application in the folder that yoke was started in.

use Yoke\Application;
use Yoke\Symfony\Runtime;

require dirname(__DIR__) . '/autoload.php';

Application::enter(static function (string $folder): void {
    if (!str_contains((string) file_get_contents("$folder/public/index.php"), 'autoload_runtime.php')) {
        throw new RuntimeException(
            "$folder/public/index.php does not use Symfony's Runtime component: update it with "
            . '"composer recipes:update symfony/framework-bundle", or add --worker-mode=false',
        );
    }
    $_SERVER['APP_RUNTIME'] ??= Runtime::class;
    require "$folder/public/index.php";
});
