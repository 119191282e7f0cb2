<?php

declare(strict_types=1);

namespace App;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpFoundation\JsonResponse;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpKernel\Kernel as BaseKernel;
use Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator;

final class Kernel extends BaseKernel
{
    use MicroKernelTrait;

    private ?string $cacheDir = null;

    public function hello(Request $request): JsonResponse
    {
        return new JsonResponse(['hello' => $request->query->get('name', 'world')]);
    }

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle()];
    }

    public function getProjectDir(): string
    {
        return dirname(__DIR__);
    }

    /** In the temporary folder, so that the example runs from a checkout that the server cannot write to. */
    public function getCacheDir(): string
    {
        return $this->cacheDir ??= self::privateDirectory() . '/' . hash(
            'xxh3',
            implode(' ', [__FILE__, filemtime(__FILE__), $this->environment, self::VERSION, PHP_VERSION]),
        );
    }

    public function getLogDir(): string
    {
        return $this->getCacheDir() . '/log';
    }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', [
            'secret' => 'only-an-example',
            'http_method_override' => false,
            'router' => ['utf8' => true],
        ]);
    }

    protected function configureRoutes(RoutingConfigurator $routes): void
    {
        $routes->add('hello', '/api/hello')->controller('kernel::hello');
    }

    /** The cache is code, so it must not come from a folder that another user made. */
    private static function privateDirectory(): string
    {
        $directory = sys_get_temp_dir() . '/yoke-symfony-example-' . posix_geteuid();
        if (!is_dir($directory)) {
            @mkdir($directory, 0700);
        }
        if (is_link($directory) || fileowner($directory) !== posix_geteuid()) {
            throw new \RuntimeException("$directory belongs to another user: remove it, or set TMPDIR");
        }
        return $directory;
    }
}
