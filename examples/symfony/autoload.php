<?php

declare(strict_types=1);

// Debian's php-symfony-* packages, found through include_path. With Composer, this is vendor/autoload.php.
require_once 'Symfony/Bundle/FrameworkBundle/autoload.php';
require_once 'Symfony/Component/Yaml/autoload.php';
require_once __DIR__ . '/src/Kernel.php';

// Symfony 6 needs this class of Debian's composer package, though only to compile the container.
spl_autoload_register(static function (string $class): void {
    if ($class === 'Composer\InstalledVersions') {
        require_once 'Composer/InstalledVersions.php';
    }
});
