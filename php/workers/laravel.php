<?php

declare(strict_types=1);

// Serves the Laravel application in the folder that yoke was started in. It needs laravel/octane.

use Yoke\Application;
use Yoke\Laravel\Runner;

require dirname(__DIR__) . '/autoload.php';

Application::enter(static function (string $folder): void {
    require "$folder/vendor/autoload.php";
    (new Runner($folder))->run();
});
