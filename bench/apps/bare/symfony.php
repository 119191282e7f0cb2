<?php

declare(strict_types=1);

use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpKernel\Kernel;

$folder = Yoke\working_directory();
require "$folder/vendor/autoload.php";
$_ENV += require "$folder/.env.local.php";

/** @var class-string<Kernel> $class */
$class = 'App\Kernel';
$kernel = new $class('prod', false);

(require __DIR__ . '/loop.php')(static function () use ($kernel): string {
    $request = Request::createFromGlobals();
    $response = $kernel->handle($request);
    $kernel->terminate($request, $response);

    return (string) $response->getContent();
});
