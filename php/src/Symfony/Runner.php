<?php

declare(strict_types=1);

namespace Yoke\Symfony;

use Symfony\Component\DependencyInjection\ContainerInterface;
use Symfony\Component\ErrorHandler\ErrorHandler;
use Symfony\Component\HttpFoundation\Request;
use Symfony\Component\HttpKernel\DataCollector\DumpDataCollector;
use Symfony\Component\HttpKernel\HttpCache\HttpCache;
use Symfony\Component\HttpKernel\HttpKernelInterface;
use Symfony\Component\HttpKernel\KernelInterface;
use Symfony\Component\HttpKernel\TerminableInterface;
use Symfony\Component\Runtime\RunnerInterface;
use Yoke\Application;
use Yoke\Loop;

final class Runner implements RunnerInterface
{
    /** The shortest time after which a database can be told to drop an idle client. */
    private const CONNECTION_LIFE_NS = 1_000_000_000;

    /** Null if the application has its own wrapper around the kernel, which then boots in the first request. */
    private readonly ?KernelInterface $kernel;
    private int|float $disconnectedAt = 0;

    public function __construct(private readonly HttpKernelInterface $application)
    {
        $inner = $application instanceof HttpCache ? $application->getKernel() : $application;
        $this->kernel = $inner instanceof KernelInterface ? $inner : null;
    }

    public function run(): int
    {
        $this->kernel?->boot();
        if ($this->kernel?->isDebug()) {
            Application::noteDebugMode('Symfony');
        }
        Loop::run($this->handle(...), $this->abandon(...));
        $this->kernel?->shutdown();
        return 0;
    }

    private function handle(): void
    {
        if ($this->kernel !== null && hrtime(true) - $this->disconnectedAt >= self::CONNECTION_LIFE_NS) {
            $this->disconnectedAt = hrtime(true);
            self::disconnectDoctrine($this->kernel->getContainer());
        }
        $request = Request::createFromGlobals();
        $response = $this->application->handle($request);
        $response->send();
        if ($this->application instanceof TerminableInterface) {
            $this->application->terminate($request, $response);
        }
        // This resets the services, now and not while the next client waits. It also starts the profiler's clock.
        if ($this->kernel?->isDebug() === false) {
            $this->kernel->boot();
        }
    }

    /** Doctrine fails a query on a connection that was dropped, but opens one that is closed. A ping could hang. */
    private static function disconnectDoctrine(ContainerInterface $container): void
    {
        $ids = $container->hasParameter('doctrine.connections') ? $container->getParameter('doctrine.connections') : [];
        foreach ((array) $ids as $id) {
            $connection = $container->initialized($id) ? $container->get($id) : null;
            if ($connection !== null && method_exists($connection, 'close')) {
                $connection->close();
            }
        }
    }

    /** Symfony reports a fatal error and prints dd() as the script ends, which would be too late for this client. */
    private function abandon(): void
    {
        ErrorHandler::handleFatalError(error_get_last() ?? []);
        $container = $this->kernel?->getContainer();
        $dumps = $container?->initialized('data_collector.dump') ? $container->get('data_collector.dump') : null;
        if ($dumps instanceof DumpDataCollector) {
            $dumps->__destruct();
        }
    }
}
