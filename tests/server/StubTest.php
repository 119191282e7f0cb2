<?php

namespace Yoke\Tests;

/** php/stubs says what the engine does. */
final class StubTest extends ServerTestCase
{
    public function testTheStubDeclaresExactlyWhatTheEngineDefines(): void
    {
        // The engine's PHP loads the stub beside the real thing, in a namespace of its own.
        $stub = file_get_contents(__DIR__ . '/../../php/stubs/yoke.stub.php');
        $stub = preg_replace(['/^namespace (?=\w)/m', '/^namespace \{/m'], ['namespace Stub\\\\', 'namespace Stub {'], $stub);
        $server = $this->worker('
            require __DIR__ . "/describe.php";
            require __DIR__ . "/stub.php";
            $extension = new ReflectionExtension("oxphp_sapi");
            $stubs = fn ($names) => preg_grep("/^stub\\\\\\\\/i", $names);
            echo json_encode([
                describe(array_keys($extension->getFunctions()), $extension->getClassNames()),
                describe($stubs(get_defined_functions()["user"]), $stubs(get_declared_classes()), "Stub\\\\"),
            ]);', files: ['stub.php' => $stub, 'describe.php' => file_get_contents(__DIR__ . '/fixtures/stub/describe.php')]);
        [$engine, $declared] = $server->get()->json();
        $this->assertArrayHasKey('oxphp_worker', $engine);
        $this->assertArrayHasKey('OxPHP\Server\Worker::serve', $engine);
        $this->assertSame($engine, $declared);
    }
}
